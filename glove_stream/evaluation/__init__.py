"""Scoring vectors on sets of questions, pairs, searches and labels."""

"""Long forms of the trials that the tests run briefly."""

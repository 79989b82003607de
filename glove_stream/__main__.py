from glove_stream.cli import main

main()

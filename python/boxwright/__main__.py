"""`python -m boxwright` is the `boxwright` command."""

from _boxwright_command import main

if __name__ == "__main__":
    main()

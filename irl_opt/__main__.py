"""`python -m irl_opt` is the `irl-opt` command."""

from irl_opt.cli import main

if __name__ == "__main__":
    main()

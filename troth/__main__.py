import sys

if __name__ == "__main__":
    # `python -m` puts the current folder on the path, where a study's files could stand in for Troth's imports.
    if not sys.flags.safe_path:
        del sys.path[0]
    from troth.cli.app import main

    main()

from padfuzz.cli import main

main()

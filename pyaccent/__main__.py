from pyaccent.cli.main import main

main()

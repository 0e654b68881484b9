from scrimmage.cli.main import main

main()

from stepeval_local.cli import main

main()

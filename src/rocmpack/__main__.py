from rocmpack.cli import main

main()

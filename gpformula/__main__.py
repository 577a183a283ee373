from gpformula.interfaces.cli import main

main()

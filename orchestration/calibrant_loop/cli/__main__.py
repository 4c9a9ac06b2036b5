from calibrant_loop.cli import main

main(prog_name="calibrant")

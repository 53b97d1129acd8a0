"""The web server, the supervisor behind `up`, and the checks that run at start-up."""

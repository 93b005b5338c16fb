"""`relay worker`: a supervisor, and child processes that each run jobs through a dispatcher."""

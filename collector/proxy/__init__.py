"""A pass-through HTTP/1.1 proxy that gives any client the hook's spans. Start at `server`."""

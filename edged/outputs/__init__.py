"""The outputs: each package here is one way in which results and events leave the daemon."""

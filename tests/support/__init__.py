"""What the tests share: real servers on loopback, and ways to wait for them."""

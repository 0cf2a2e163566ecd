"""What the tests share: a project to run rocmpack in, the distros' tools, servers and keys."""

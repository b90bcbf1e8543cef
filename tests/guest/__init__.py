"""The tests that run under Linux 6.1, with NFS and autofs."""

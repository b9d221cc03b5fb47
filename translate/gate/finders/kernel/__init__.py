"""Makes inputs for a kernel that came with none, by asking its compiler and its simulator what they accept."""

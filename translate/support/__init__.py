"""The code that is copied into emitted files. The compiler reads it as text, and takes only what a file uses."""

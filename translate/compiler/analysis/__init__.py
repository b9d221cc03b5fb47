"""What can be proven of a program. Front ends, the graph and passes all ask here."""

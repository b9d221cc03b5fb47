"""Source text to target text: front ends, the IR, passes and back ends. Nothing here checks what comes out."""

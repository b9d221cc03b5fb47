"""What every part uses: diagnostics, results, options, limits and tables."""

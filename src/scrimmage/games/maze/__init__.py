"""Multi-agent path finding on grids: PRIMAL2's world, planners, and a world behind a shield."""

"""g2o, TORO and iSAM files."""

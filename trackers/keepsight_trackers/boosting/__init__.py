"""On-line boosting (Grabner et al., BMVC 2006), semi-supervised (ECCV 2008), with particles (Godec et al., 2009)."""

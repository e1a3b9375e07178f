"""ECO: Efficient Convolution Operators (Danelljan, Bhat, Khan and Felsberg, CVPR 2017)."""

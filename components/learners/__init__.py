"""The boosters, nets and blending that quantity and AutoML jobs share."""

"""The boosters, nets and blending of table models, and the ONNX graphs and deadlines that every kind uses."""

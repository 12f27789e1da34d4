float scale(float x) { return FACTOR * x; }

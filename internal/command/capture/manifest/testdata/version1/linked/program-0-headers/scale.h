float scale(float x);

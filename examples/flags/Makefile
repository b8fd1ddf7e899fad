CFLAGS = -O2

reactor: reactor.c
	$(CC) $(CFLAGS) $< -o $@ -lm

# The header's folder, from the Python in which csilink is installed.
INCLUDE ?= $(shell python -c 'import csilink; print(csilink.get_include())')
CFLAGS ?= -std=c99 -O2 -Wall -Wextra

all: ue bs

%: %.c radio.h
	$(CC) $(CFLAGS) -I$(INCLUDE) -o $@ $< -lm

# Builds the samples that confs/ runs. quicksort/ has a Makefile of its own.
DIR = build
OPT = -O2
CFLAGS = -g $(OPT) -Wall

.PHONY: all
.DELETE_ON_ERROR:
vpath %.c heat matmul nbody

all: $(DIR)/heat $(DIR)/matmul $(DIR)/nbody $(DIR)/nbody-hardened

$(DIR)/%: %.c | $(DIR)
	$(CC) $(CFLAGS) -o $@ $< -lm

$(DIR)/%-hardened: %.c | $(DIR)
	$(CC) $(CFLAGS) -DHARDENED -o $@ $< -lm

$(DIR):
	mkdir -p $@

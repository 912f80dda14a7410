# The folder and the file names are those that CAROL-FI's configurations expect.
DIR = /tmp/quicksort
SIZE = 5000000
CFLAGS = -g -O2 -Wall

.PHONY: all
.DELETE_ON_ERROR:

all: $(DIR)/quicksort $(DIR)/inputsort_134217728 $(DIR)/gold_$(SIZE)

$(DIR)/%: %.c | $(DIR)
	$(CC) $(CFLAGS) -fopenmp -o $@ $<

$(DIR)/inputsort_134217728: $(DIR)/generate
	$< input 5000000 > $@

$(DIR)/gold_$(SIZE): $(DIR)/generate
	$< gold $(SIZE) > $@

$(DIR):
	mkdir -p $@

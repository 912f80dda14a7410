# Builds the samples that confs/ runs. quicksort/ has a Makefile of its own.
DIR = build
OPT = -O2
MPICC = mpicc
CFLAGS = -g $(OPT) -Wall

.PHONY: all
.DELETE_ON_ERROR:
vpath %.c heat jacobi matmul nbody pin

all: $(DIR)/heat $(DIR)/matmul $(DIR)/nbody $(DIR)/nbody-hardened $(DIR)/pin $(DIR)/pin-hardened

$(DIR)/%: %.c | $(DIR)
	$(CC) $(CFLAGS) -o $@ $< -lm

$(DIR)/%-hardened: %.c | $(DIR)
	$(CC) $(CFLAGS) -DHARDENED -o $@ $< -lm

# An optimiser would merge the checks that hardening repeats.
$(DIR)/pin $(DIR)/pin-hardened: OPT = -O0

# They need MPI, so `all` leaves them out.
$(DIR)/jacobi: jacobi.c | $(DIR)
	$(MPICC) $(CFLAGS) -o $@ $<

$(DIR)/jacobi-openmp: jacobi.c | $(DIR)
	$(MPICC) $(CFLAGS) -fopenmp -o $@ $<

$(DIR):
	mkdir -p $@

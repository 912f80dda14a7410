// Prints all that its slices, strings and pointers lead to.
package main

import "fmt"

type Row []int

type Mesh struct {
	energy []float64
	steps  int
}

var grid []int
var page *[8192]int
var mesh *Mesh
var kept *int

//go:noinline
func checkpoint() {}

func main() {
	grid = make([]int, 500)
	page = new([8192]int)
	mesh = &Mesh{energy: make([]float64, 1000)}
	// Only memory that has been touched takes faults.
	for index := range page {
		page[index] = index
		mesh.energy[index%1000]++
	}
	total := 7
	kept = &total
	word := fmt.Sprint(total, "xyz")
	rows := []Row{{1, 2}, {3, 4}}
	checkpoint()
	fmt.Println(grid, page[0], *mesh, total, word, rows)
}

// Spends its time in its own code, the standard library and the runtime.
package main

import (
	"fmt"
	"sort"
)

var rounds = 3

//go:noinline
func checkpoint() {}

//go:noinline
func total(cells []int) (int, bool) {
	sum := 0
	for _, cell := range cells {
		sum += cell
	}
	return sum, sum > 0
}

func main() {
	cells := []int{5, 3, 9, 1, 7, 2}
	for round := 0; round < rounds; round++ {
		sort.Slice(cells, func(a, b int) bool {
			checkpoint()
			return cells[a] < cells[b]
		})
	}
	fmt.Println(total(cells))
}

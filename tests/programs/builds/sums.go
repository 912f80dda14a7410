// Sorts through the standard library, while a second goroutine waits with a value of its own.
package main

import (
	"fmt"
	"sort"
)

//go:noinline
func checkpoint() {}

//go:noinline
func keep(ready, done chan int) (int, bool) {
	kept := [2]int{11, 11}
	for index := range kept {
		kept[index] += <-ready
	}
	done <- kept[0] + kept[1]
	return 0, true
}

func main() {
	ready, done := make(chan int), make(chan int)
	go keep(ready, done)
	ready <- 0
	cells := []int{5, 3}
	sort.Slice(cells, func(a, b int) bool {
		checkpoint()
		return cells[a] < cells[b]
	})
	ready <- 0
	fmt.Println(cells, <-done)
}

// Saves two versions of state.json, and promises each: writer careless|careful
package main

import (
	"fmt"
	"log"
	"os"
)

func careless(text []byte) {
	os.WriteFile("state.json", text, 0o644)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func careful(text []byte) {
	file, err := os.Create("state.tmp")
	must(err)
	_, err = file.Write(text)
	must(err)
	must(file.Sync())
	must(file.Close())
	must(os.Rename("state.tmp", "state.json"))
	folder, err := os.Open(".")
	must(err)
	must(folder.Sync())
	must(folder.Close())
}

func main() {
	save := map[string]func([]byte){"careless": careless, "careful": careful}[os.Args[1]]
	for version := 1; version <= 2; version++ {
		save([]byte(fmt.Sprintf("{\"v\": %d}\n", version)))
		fmt.Printf("v%d\n", version)
	}
}

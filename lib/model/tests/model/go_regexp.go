// Answers for Go's regexp package, in JSON.
//
// "classes" lists the names that \p takes. "find" reads a list of [pattern, text], and gives each one's matches, or null
// if the pattern is refused.
package main

import (
	"encoding/json"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"unicode"
)

func classes() []string {
	names := slices.Concat(
		slices.Sorted(maps.Keys(unicode.Categories)),
		slices.Sorted(maps.Keys(unicode.CategoryAliases)),
		slices.Sorted(maps.Keys(unicode.Scripts)),
	)
	return slices.DeleteFunc(names, func(name string) bool {
		_, err := regexp.Compile(`\p{` + name + `}`)
		return err != nil
	})
}

func find() [][]string {
	var cases [][2]string
	if err := json.NewDecoder(os.Stdin).Decode(&cases); err != nil {
		log.Fatal(err)
	}
	answers := make([][]string, len(cases))
	for i, c := range cases {
		if pattern, err := regexp.Compile(c[0]); err == nil {
			answers[i] = append([]string{}, pattern.FindAllString(c[1], -1)...)
		}
	}
	return answers
}

func main() {
	var answer any = classes()
	if os.Args[1] == "find" {
		answer = find()
	}
	if err := json.NewEncoder(os.Stdout).Encode(answer); err != nil {
		log.Fatal(err)
	}
}

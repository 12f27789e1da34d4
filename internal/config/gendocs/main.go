// Command gendocs rewrites the table of settings in the page that it is given.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"cltap/internal/config"
)

const (
	begin = "<!-- Code generated from internal/config. DO NOT EDIT. -->\n"
	end   = "<!-- End of generated code. -->\n"
)

func code(s string) string {
	if s == "" {
		return ""
	}
	return "`" + s + "`"
}

func table() string {
	var b strings.Builder
	b.WriteString("| Variable | Flag of `cltap run` | Default | Meaning |\n| --- | --- | --- | --- |\n")
	for _, s := range config.All {
		value, flag := s.Value, ""
		if value == "" {
			value = "1"
		}
		if s.Flag != "" {
			flag = "--" + s.Flag
		}
		if s.Short != "" {
			flag = "-" + s.Short + ", " + flag
		}
		fmt.Fprintf(&b, "| `%s=%s` | %s | %s | %s |\n", s.Variable, value, code(flag), code(s.Default), s.Doc)
	}
	return b.String()
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gendocs PAGE")
	}
	page, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		log.Fatalf("%s lacks the lines %q and %q", os.Args[1], begin, end)
	}
	if err := os.WriteFile(os.Args[1], []byte(before+begin+"\n"+table()+"\n"+end+after), 0o644); err != nil {
		log.Fatal(err)
	}
}

//go:build manual

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"cltap/internal/config"
)

// The manual verb exists only while cltap is built, which keeps its Markdown renderer out of the
// command that users get.
func init() { buildTimeVerbs = append(buildTimeVerbs, newManualCommand) }

func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIR",
		Short:  "Write the man pages, the shell completions and the version into a share folder",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return writeManual(cmd.Root(), args[0]) },
	}
}

func writeManual(root *cobra.Command, share string) error {
	var errs []error
	in := func(folder, file string) string {
		errs = append(errs, os.MkdirAll(filepath.Join(share, folder), 0o755))
		return filepath.Join(share, folder, file)
	}
	root.DisableAutoGenTag = true
	quoteMarkdown(root)
	header := &doc.GenManHeader{Section: "1", Source: "cltap " + config.Version, Manual: "cltap manual"}
	written := errors.Join(
		doc.GenManTree(root, header, in("man/man1", "")),
		root.GenBashCompletionFileV2(in("bash-completion/completions", "cltap"), true),
		root.GenZshCompletionFile(in("zsh/site-functions", "_cltap")),
		root.GenFishCompletionFile(in("fish/vendor_completions.d", "cltap.fish"), true),
		os.WriteFile(in("", "version"), []byte(config.Version+"\n"), 0o644),
	)
	return errors.Join(append(errs, written)...)
}

// quoteMarkdown keeps help text as it is laid out, which the renderer would take for Markdown.
func quoteMarkdown(cmd *cobra.Command) {
	paragraphs := strings.Split(cmd.Long, "\n\n")
	for i, paragraph := range paragraphs {
		if strings.Contains("\n"+paragraph, "\n  ") {
			paragraphs[i] = "```\n" + paragraph + "\n```"
		} else {
			paragraphs[i] = strings.NewReplacer("*", `\*`, "_", `\_`, "<", `\<`).Replace(paragraph)
		}
	}
	cmd.Long = strings.Join(paragraphs, "\n\n")
	for _, verb := range cmd.Commands() {
		quoteMarkdown(verb)
	}
}

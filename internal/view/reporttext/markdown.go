package reporttext

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"cltap/internal/analysis/diff"
	"cltap/internal/text"
)

// maxMarkdownCellBytes keeps long kernel names from filling a pull request's comment.
const maxMarkdownCellBytes = 200

// escapeMarkdown makes text literal in GitHub's and GitLab's Markdown. Those also find mentions, issue numbers, emoji
// and addresses in literal text, so a word joiner is put inside whatever could be one.
func escapeMarkdown(s string) string {
	const wordJoiner = "&#8288;"
	var escaped strings.Builder
	for index, r := range s {
		switch {
		case strings.ContainsRune("\\`*_[]<>|~&$", r):
			escaped.WriteString(`\` + string(r))
		case strings.ContainsRune("@#!:", r) && index+1 < len(s) && s[index+1] != ' ',
			r == '.' && strings.HasSuffix(strings.ToLower(s[max(index-3, 0):index]), "www"):
			escaped.WriteString(wordJoiner + string(r) + wordJoiner)
		case index == 0 && strings.ContainsRune("#+-", r) && strings.HasPrefix(s[1:], " "):
			escaped.WriteString(`\` + string(r))
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// WriteDiffMarkdown is WriteDiff for a pull request. Tables of details are folded unless they have a failure.
func WriteDiffMarkdown(w io.Writer, d *diff.Diff, a, b string, rows int) error {
	out := bufio.NewWriter(w)
	title := text.Line(cmp.Or(DescribeVerdict(d), "cltap diff"))
	fmt.Fprintf(out, "### %s\n\n%s\n", escapeMarkdown(text.Truncate(title, 4*maxMarkdownCellBytes)),
		escapeMarkdown(formatDiffHeadline(d, a, b)))
	for _, s := range buildDiffSections(d, rows) {
		isFolded := slices.Contains([]string{"transfer", "function", "setup"}, s.ID) &&
			!slices.ContainsFunc(d.Changes, func(c diff.Change) bool { return c.Kind == s.ID && c.Regressed })
		if isFolded {
			fmt.Fprintf(out, "\n<details><summary>%s</summary>\n\n", s.Title)
		} else {
			fmt.Fprintf(out, "\n#### %s\n\n", s.Title)
		}
		for _, item := range s.Items {
			fmt.Fprintf(out, "- %s\n", escapeMarkdown(item.Head))
		}
		if s.Table != nil {
			writeMarkdownTable(out, s.Table)
		}
		for _, note := range s.Notes {
			fmt.Fprintf(out, "\n%s\n", escapeMarkdown(note))
		}
		if isFolded {
			fmt.Fprint(out, "\n</details>\n")
		}
	}
	return out.Flush()
}

func writeMarkdownTable(out io.Writer, table *Table) {
	writeRow := func(cells []string) { fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | ")) }
	var titles, alignments []string
	for _, column := range table.Columns {
		titles = append(titles, column.Title)
		if column.Right {
			alignments = append(alignments, "--:")
		} else {
			alignments = append(alignments, "---")
		}
	}
	writeRow(titles)
	writeRow(alignments)
	for _, row := range table.Rows {
		cells := make([]string, len(row))
		for index, cell := range row {
			if cells[index] = escapeMarkdown(text.Truncate(cell, maxMarkdownCellBytes)); index > 0 && cell == "FAILS" {
				cells[index] = "**FAILS**"
			}
		}
		writeRow(cells)
	}
}

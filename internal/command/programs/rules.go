package programs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"cltap/internal/analysis/model"
)

// ruleKind and rule are those of instrument/replacement_rules.h.
type ruleKind uint64

const (
	sourceRule ruleKind = iota
	optionsRule
	binaryRule
)

type ruleKey struct {
	kind          ruleKind
	code, options hash
}

type rule struct {
	ruleKey
	source, optionsText     string
	sourcePath, optionsPath string
}

// Rules is what cltap run --replace substitutes.
type Rules struct {
	// Warnings has a sentence for each file that will have no effect.
	Warnings []string

	list  []rule
	byKey map[ruleKey]rule
}

// LoadRules compares the saved builds in or under directory with their originals.
func LoadRules(directory string) (*Rules, error) {
	builds, unusedPaths, err := readBuilds(directory)
	if err != nil {
		return nil, err
	}
	if len(builds) == 0 {
		return nil, fmt.Errorf("%s holds no saved build: expected the directories, each with its %s, "+
			"that cltap run --save-programs writes", directory, originalFileName)
	}
	rules := &Rules{byKey: map[ruleKey]rule{}}
	for _, path := range unusedPaths {
		rules.Warnings = append(rules.Warnings, path+" matches no program: it is not a file of a saved build")
	}
	for _, build := range builds {
		if err := rules.addEdits(build); err != nil {
			return nil, err
		}
	}
	for _, build := range builds {
		rules.addCachedBinaries(build)
	}
	if rules.IsEmpty() {
		rules.Warnings = append(rules.Warnings, "nothing is replaced: no file in "+directory+" differs from what was saved")
	}
	return rules, nil
}

// IsEmpty reports whether no file is edited.
func (r *Rules) IsEmpty() bool { return len(r.list) == 0 }

// addRule keeps the first of equal rules, and refuses two different edits of one text.
func (r *Rules) addRule(added rule) error {
	first, exists := r.byKey[added.ruleKey]
	switch {
	case !exists:
		r.byKey[added.ruleKey] = added
		r.list = append(r.list, added)
	case first.source != added.source:
		return formatConflict(first.sourcePath, added.sourcePath)
	case first.optionsText != added.optionsText:
		return formatConflict(first.optionsPath, added.optionsPath)
	}
	return nil
}

func formatConflict(firstPath, secondPath string) error {
	return fmt.Errorf("%s and %s are different edits of the same original: keep one of them", firstPath, secondPath)
}

func (r *Rules) addEdits(build *editedBuild) error {
	for _, name := range build.editedNames {
		added := rule{ruleKey: ruleKey{sourceRule, build.Sources[name], 0}}
		switch _, isSource := build.Sources[name]; {
		case isSource:
			added.source, added.sourcePath = build.texts[name], build.getPath(name)
		case !build.isPrecompiled():
			added.ruleKey = ruleKey{optionsRule, build.Code, build.Options}
			added.optionsText, added.optionsPath = build.texts[name], build.getPath(name)
		case build.texts[model.SourceFileName] == "":
			return fmt.Errorf("%s cannot take effect: the program passed %s, so %s has to hold its source",
				build.getPath(name), build.From, build.getPath(model.SourceFileName))
		default:
			added = rule{
				ruleKey{binaryRule, build.Code, 0}, build.texts[model.SourceFileName], build.texts[optionsFileName],
				build.getPath(model.SourceFileName), build.getEditedPath(optionsFileName),
			}
		}
		if err := r.addRule(added); err != nil {
			return err
		}
	}
	return nil
}

// addCachedBinaries makes the edits of a build apply when the program loads that build's binaries from its cache.
func (r *Rules) addCachedBinaries(build *editedBuild) {
	if build.From != "source" || build.Function != "clBuildProgram" {
		return
	}
	source, hasSource := build.texts[model.SourceFileName]
	options, hasOptions := build.texts[optionsFileName]
	sourceEdit, isSourceEdited := r.byKey[ruleKey{sourceRule, build.Code, 0}]
	if isSourceEdited {
		source, hasSource = sourceEdit.source, true
	}
	optionsEdit, isOptionsEdited := r.byKey[ruleKey{optionsRule, build.Code, build.Options}]
	if isOptionsEdited {
		options, hasOptions = optionsEdit.optionsText, true
	}
	if !hasSource || !hasOptions || !isSourceEdited && !isOptionsEdited {
		return
	}
	for _, binaryHash := range build.Binaries {
		// Builds that gave the same binary are equivalent, so the first rule for it stays.
		_ = r.addRule(rule{ruleKey{binaryRule, binaryHash, 0}, source, options, sourceEdit.sourcePath, optionsEdit.optionsPath})
	}
}

// WriteTemporaryFile writes the rules as instrument/replacement_rules.c reads them. The caller removes the file.
func (r *Rules) WriteTemporaryFile() (path string, err error) {
	var encoded []byte
	for _, rule := range r.list {
		for _, number := range []uint64{uint64(rule.kind), uint64(rule.code), uint64(rule.options)} {
			encoded = binary.NativeEndian.AppendUint64(encoded, number)
		}
		for _, text := range []string{rule.source, rule.optionsText, rule.sourcePath, rule.optionsPath} {
			encoded = append(append(encoded, text...), 0)
		}
	}
	file, err := os.CreateTemp("", "cltap-replace-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(encoded)
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}

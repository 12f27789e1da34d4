package kernelsource

import "slices"

// maxNestingDepth bounds the recursion over statements and brackets.
const maxNestingDepth = 200

// bodyAnalyzer walks the statements of one kernel in order.
type bodyAnalyzer struct {
	*File
	kernel           *Kernel
	parameterIndexes map[string]int
	uses             []useSummary // by parameter
	assignmentCounts map[string]int
	dependsOnID      map[string]bool // variables that are computed from a work-item's id
	isGlobalID       map[string]bool // variables that only ever hold get_global_id(0)
	conditionalCount int             // of the body's first token
	// exitCondition is what the jumps so far leave of the certainty that a statement is reached.
	exitCondition reach
}

// reach says which work-items get to a statement.
type reach struct {
	isUncertain bool // perhaps none
	isPartial   bool // some, chosen by their ids in a way that limitName does not describe
	limitName   string
}

func (r reach) intersect(other reach) reach {
	hasTwoLimits := r.limitName != "" && other.limitName != "" && r.limitName != other.limitName
	return reach{
		r.isUncertain || other.isUncertain, r.isPartial || other.isPartial || hasTwoLimits,
		max(r.limitName, other.limitName),
	}
}

var uncertain = reach{isUncertain: true}

func analyzeBody(f *File, kernel *Kernel, opener int) {
	a := &bodyAnalyzer{
		File: f, kernel: kernel, parameterIndexes: map[string]int{}, uses: make([]useSummary, len(kernel.Parameters)),
		assignmentCounts: map[string]int{}, dependsOnID: map[string]bool{}, isGlobalID: map[string]bool{},
		conditionalCount: f.tokens[opener].conditionalCount,
	}
	for index, parameter := range kernel.Parameters {
		a.parameterIndexes[parameter.Name] = index
	}
	closer := f.tokens[opener].closer
	for i := opener; i < closer; i++ {
		if previous := f.getText(i - 1); isAssignment(f.getText(i+1)) || isIncrement(previous) || previous == "&" {
			a.assignmentCounts[f.getText(i)]++
		}
	}
	a.walkStatement(opener, closer+1, reach{}, 0)
	for index := range kernel.Parameters {
		a.finishParameter(index)
	}
}

// findCloser returns the index of the bracket that closes the one at opener, or 0 if none does before end.
func (a *bodyAnalyzer) findCloser(opener, end int) int {
	if opener >= end || a.tokens[opener].closer >= end {
		return 0
	}
	return a.tokens[opener].closer
}

// walkStatement returns the index after the statement that begins at start.
func (a *bodyAnalyzer) walkStatement(start, end int, r reach, depth int) int {
	if start >= end {
		return end
	}
	if depth > maxNestingDepth {
		a.markEscapes(start, end)
		return end
	}
	keyword, conditionEnd := a.getText(start), a.findCloser(start+1, end)
	switch {
	case keyword == "{" && a.findCloser(start, end) > 0:
		closer := a.tokens[start].closer
		for next := start + 1; next < closer; {
			next = a.walkStatement(next, closer, r, depth+1)
		}
		return closer + 1
	case keyword == "if" && conditionEnd > 0:
		return a.walkIf(start+2, conditionEnd, end, r, depth)
	case keyword == "for" && conditionEnd > 0:
		a.walkExpression(start+2, conditionEnd, uncertain)
		return a.walkStatement(conditionEnd+1, end, r.intersect(reach{isPartial: a.mentionsID(start, conditionEnd)}), depth+1)
	case (keyword == "while" || keyword == "switch") && conditionEnd > 0:
		a.walkExpression(start+2, conditionEnd, r)
		return a.walkStatement(conditionEnd+1, end, uncertain, depth+1)
	case keyword == "do":
		return a.walkStatement(start+1, end, r, depth+1)
	}
	next := start
	for next < end && a.getText(next) != ";" {
		next = max(next, a.findCloser(next, end)) + 1
	}
	if a.mayJump(start, next) {
		a.exitCondition = uncertain
	}
	a.walkExpression(start, next, r)
	return min(next+1, end)
}

var controlKeywords = []string{"return", "goto", "break", "continue", "if", "else", "for", "while", "switch", "case"}

// mayJump reports whether a statement that is not understood may keep what follows from being reached.
func (a *bodyAnalyzer) mayJump(start, end int) bool {
	isControl := func(word string) bool { return slices.Contains(controlKeywords, word) }
	for i := start; i < end; i++ {
		word := a.getText(i)
		if isControl(word) || i == start && a.getText(i+1) == "(" && a.mayBeMacro(word) {
			return true
		}
		for _, definition := range a.macros[word] {
			if slices.ContainsFunc(definition, isControl) {
				return true
			}
		}
	}
	return false
}

func (a *bodyAnalyzer) walkIf(conditionStart, conditionEnd, end int, r reach, depth int) int {
	a.walkExpression(conditionStart, conditionEnd, r)
	body := conditionEnd + 1
	var next int
	switch {
	case a.matches(body, "return", ";"):
		a.exitCondition = a.exitCondition.intersect(a.classifyCondition(conditionStart, conditionEnd, ">="))
		next = body + 2
	case a.matches(body, "{", "return", ";", "}"):
		a.exitCondition = a.exitCondition.intersect(a.classifyCondition(conditionStart, conditionEnd, ">="))
		next = body + 4
	default:
		next = a.walkStatement(body, end, r.intersect(a.classifyCondition(conditionStart, conditionEnd, "<")), depth+1)
	}
	if a.getText(next) == "else" {
		return a.walkStatement(next+1, end, uncertain, depth+1)
	}
	return min(next, end)
}

// classifyCondition takes a test of the work-item's id to be a bounds check, which some work-item passes.
// limitOperator is how the id is compared with a limit in such a check.
func (a *bodyAnalyzer) classifyCondition(start, end int, limitOperator string) reach {
	if next := a.skipGlobalID(start); next > start && next+2 == end && a.getText(next) == limitOperator {
		if name := a.getText(next + 1); a.findFixedParameter(name) >= 0 {
			return reach{limitName: name}
		}
	}
	operandStart := start
	for i := start; i <= end; i++ {
		switch word := a.getText(i); {
		case word == "[" || word == "?":
			return uncertain
		case i == end || word == "&&" || word == "||":
			if !a.mentionsID(operandStart, i) {
				return uncertain
			}
			operandStart = i + 1
		}
	}
	return reach{isPartial: true}
}

func (a *bodyAnalyzer) matches(start int, words ...string) bool {
	for i, word := range words {
		if a.getText(start+i) != word {
			return false
		}
	}
	return true
}

// mentionsID reports whether the tokens compute with the work-item's id. A value that is loaded from memory does not
// count, whatever its subscript.
func (a *bodyAnalyzer) mentionsID(start, end int) (mentions bool) {
	for i := start; i < end; i++ {
		word := a.getText(i)
		if word == "[" || hasPrefix(word, "read_image", "vload") {
			return false
		}
		mentions = mentions || a.dependsOnID[word] || word == "get_global_id" || word == "get_local_id" ||
			word == "get_group_id"
	}
	return mentions
}

// skipGlobalID returns the index after get_global_id(0) or a variable that holds it, or start if there is neither.
func (a *bodyAnalyzer) skipGlobalID(start int) int {
	if a.matches(start, "get_global_id", "(", "0", ")") {
		return start + 4
	}
	if a.isGlobalID[a.getText(start)] {
		return start + 1
	}
	return start
}

// findFixedParameter returns the index of a parameter that the kernel never assigns to, or -1.
func (a *bodyAnalyzer) findFixedParameter(name string) int {
	if index, isParameter := a.parameterIndexes[name]; isParameter && a.assignmentCounts[name] == 0 && !a.macroWords[name] {
		return index
	}
	return -1
}

// noteAssignment takes the variable at index, which is followed by "=".
func (a *bodyAnalyzer) noteAssignment(index, end int) {
	const maxValueLength = 200 // in tokens
	name, valueEnd := a.getText(index), index+2
	for valueEnd < min(end, index+maxValueLength) && a.getText(valueEnd) != "," && a.getText(valueEnd) != ";" {
		valueEnd = max(valueEnd, a.findCloser(valueEnd, end)) + 1
	}
	a.dependsOnID[name] = a.mentionsID(index+2, min(valueEnd, index+maxValueLength))
	a.isGlobalID[name] = a.assignmentCounts[name] == 1 && !a.macroWords[name] && valueEnd > index+2 &&
		a.skipGlobalID(index+2) == valueEnd && a.tokens[index].conditionalCount == a.conditionalCount
}

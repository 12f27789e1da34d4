package kernelsource

import (
	"slices"
	"strings"
)

// useSummary is what the walk keeps about a parameter beside its Parameter.
type useSummary struct {
	wasWritten   bool // perhaps, by an earlier statement
	isRedefined  bool // its name is assigned to, or declared again
	hasOtherUses bool // than those with the parameter's Subscript
}

// use is one mention of a parameter.
type use struct {
	reads, writes, isAtomic bool
	escapes                 bool // so the kernel may do anything through it
	subscript               int  // the index of the "[" after it, or 0
}

// enclosingCall is a parenthesis that is open.
type enclosingCall struct {
	function      string // the token before it
	argumentIndex int
	isInMacro     bool // it or an outer one may be a macro's
}

func isIncrement(operator string) bool { return operator == "++" || operator == "--" }

func isAssignment(operator string) bool {
	return isIncrement(operator) || strings.HasSuffix(operator, "=") && !slices.Contains([]string{"==", "!=", "<=", ">="}, operator)
}

// mayBeMacro takes a name in capitals for a macro if the source includes other files.
func (f *File) mayBeMacro(name string) bool {
	return f.isMacro(name) || f.hasInclude && isIdentifier(name) && name == strings.ToUpper(name)
}

func (a *bodyAnalyzer) walkExpression(start, end int, r reach) {
	r = r.intersect(a.exitCondition)
	calls := []enclosingCall{{}}
	for i := start; i < end; i++ {
		innermost := &calls[len(calls)-1]
		word, previous := a.getText(i), a.getText(i-1)
		if a.tokens[i].conditionalCount != a.conditionalCount {
			r, a.exitCondition = uncertain, uncertain
		}
		switch index, isParameter := a.parameterIndexes[word]; {
		case word == "(":
			calls = append(calls, enclosingCall{function: previous, isInMacro: innermost.isInMacro || a.mayBeMacro(previous)})
		case word == ")" && len(calls) > 1:
			calls = calls[:len(calls)-1]
		case word == ",":
			innermost.argumentIndex++
		case word == "?" || word == "&&" || word == "||" || word == "sizeof":
			r = uncertain
		case previous == "." || previous == "->":
		case isParameter && (a.getText(i+1) == "=" && previous != "*" || isIdentifier(previous) && previous != "return"):
			a.uses[index].isRedefined = true
		case isParameter:
			a.addUse(index, a.classifyUse(i, end, innermost), r)
		case isIdentifier(word) && a.getText(i+1) == "=":
			a.noteAssignment(i, end)
		}
	}
	for i := start; i < end; i++ {
		if index, isParameter := a.parameterIndexes[a.getText(i)]; isParameter {
			a.uses[index].wasWritten = a.kernel.Parameters[index].MayWrite
		}
	}
}

func (a *bodyAnalyzer) markEscapes(start, end int) {
	a.exitCondition = uncertain
	for i := start; i < end; i++ {
		if index, isParameter := a.parameterIndexes[a.getText(i)]; isParameter {
			a.addUse(index, use{escapes: true}, uncertain)
		}
	}
}

// mayBeUnary reports whether the operator at index may have no left operand. A parenthesis before it may be a cast's.
func (a *bodyAnalyzer) mayBeUnary(index int) bool {
	before := a.getText(index - 1)
	return before == "" || before != "]" && !isIdentifierByte(before[0]) || before == "return"
}

func (a *bodyAnalyzer) classifyUse(index, end int, call *enclosingCall) use {
	previous, next := a.getText(index-1), a.getText(index+1)
	isFirstInCall := call.argumentIndex == 0 && (previous == "(" || previous == "&" && a.getText(index-2) == "(")
	isWholePointer := (previous == "," || previous == "(") && (next == "," || next == ")" || next == "+")
	switch {
	case call.isInMacro:
		return use{escapes: true}
	case isFirstInCall && hasPrefix(call.function, "atomic_", "atom_") && (previous == "&" || next != "["):
		if strings.HasSuffix(call.function, "_inc") || strings.HasSuffix(call.function, "_add") {
			return use{reads: true, writes: true, isAtomic: true}
		}
		return use{escapes: true, isAtomic: true}
	case isWholePointer && hasPrefix(call.function, "read_image", "vload"):
		return use{reads: true}
	case isWholePointer && hasPrefix(call.function, "write_image", "vstore"):
		return use{writes: true}
	case isWholePointer && hasPrefix(call.function, "get_image_"):
		return use{}
	case next == "[" && a.findCloser(index+1, end) > 0:
		found := a.classifyElement(index, a.tokens[index+1].closer+1)
		found.subscript = index + 1
		return found
	case previous == "*" && a.mayBeUnary(index-1) && !isIncrement(next):
		return a.classifyElement(index-1, index+1)
	}
	return use{escapes: true}
}

// classifyElement takes the tokens from start up to end, which name an element of the parameter.
func (a *bodyAnalyzer) classifyElement(start, end int) use {
	previous, next := a.getText(start-1), a.getText(end)
	switch {
	case previous == "&" && a.mayBeUnary(start-1), next == "[", next == "->":
		return use{escapes: true}
	case previous == "(" && next == ")" && !isIdentifier(a.getText(start-2)):
		const maxParenthesisCount = 4
		if a.matches(end, slices.Repeat([]string{")"}, maxParenthesisCount)...) {
			return use{escapes: true}
		}
		return a.classifyElement(start-1, end+1)
	case next == "." || previous == "*" && a.getText(start-2) != "]" && a.getText(start-2) != ")" && a.mayBeUnary(start-1):
		return use{escapes: true} // A member may be an array, and an element may be a pointer.
	case next == "=":
		return use{writes: true}
	case isAssignment(next) || isIncrement(previous):
		return use{reads: true, writes: true}
	}
	return use{reads: true}
}

func (a *bodyAnalyzer) addUse(index int, found use, r reach) {
	parameter, summary := &a.kernel.Parameters[index], &a.uses[index]
	parameter.MayRead = parameter.MayRead || found.reads || found.escapes
	parameter.MayWrite = parameter.MayWrite || found.writes || found.escapes
	parameter.IsAtomic = parameter.IsAtomic || found.isAtomic
	if !r.isUncertain {
		parameter.Reads = parameter.Reads || found.reads
		parameter.Writes = parameter.Writes || found.writes
		parameter.ReadsBeforeWriting = parameter.ReadsBeforeWriting || found.reads && !summary.wasWritten
	}
	subscript := a.parseSubscript(found.subscript, r)
	if found.escapes || subscript == nil || parameter.Subscript != nil && *parameter.Subscript != *subscript {
		summary.hasOtherUses = true
	}
	parameter.Subscript = subscript
}

func (a *bodyAnalyzer) parseSubscript(opener int, r reach) *Subscript {
	if opener == 0 || r.isUncertain || r.isPartial {
		return nil
	}
	subscript := &Subscript{OffsetIndex: -1, LimitIndex: a.findFixedParameter(r.limitName)}
	start, end := opener+1, a.tokens[opener].closer
	if a.getText(start+1) == "+" && a.findFixedParameter(a.getText(start)) >= 0 {
		subscript.OffsetIndex, start = a.findFixedParameter(a.getText(start)), start+2
	} else if a.getText(end-2) == "+" && a.findFixedParameter(a.getText(end-1)) >= 0 {
		subscript.OffsetIndex, end = a.findFixedParameter(a.getText(end-1)), end-2
	}
	if start >= end || a.skipGlobalID(start) != end {
		return nil
	}
	return subscript
}

func (a *bodyAnalyzer) finishParameter(index int) {
	parameter, summary := &a.kernel.Parameters[index], a.uses[index]
	isHidden := a.macroWords[parameter.Name] || a.isMacro(parameter.Name) || a.macroWords["##"]
	if summary.isRedefined || isHidden {
		*parameter = Parameter{
			Name: parameter.Name, TypeName: parameter.TypeName, IsConst: parameter.IsConst, IsAtomic: parameter.IsAtomic,
			MayRead: true, MayWrite: true,
		}
	}
	if summary.hasOtherUses {
		parameter.Subscript = nil
	}
	// A macro of another file may name the parameter.
	parameter.MayWrite = (parameter.MayWrite || a.hasInclude) && !parameter.IsConst
}

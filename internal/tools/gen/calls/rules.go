package calls

import (
	"fmt"
	"regexp"

	"cltap/internal/opencl/api"
)

// unrecordedQueries have the program's code as their result.
var unrecordedQueries = regexp.MustCompile(`^CL_PROGRAM_(SOURCE|IL)(_KHR)?$`)

// A keyRule is a property or a query whose value needs more than copying. See layer/properties.h.
type keyRule struct{ name, initializer string }

func listKeyRules(typeName string) (rules []keyRule) {
	t := api.TypeNamed(typeName)
	for _, constant := range t.Names {
		innerRules, kind := "NULL", formatKind(constant.Type)
		isList := constant.Array && t.Class == api.PropertyList
		if value := api.TypeNamed(constant.Type); value != nil && value.Class == api.PropertyList {
			innerRules, isList = formatRuleTable(constant.Type), true
		} else if unrecordedQueries.MatchString(constant.Name) {
			kind = "KIND_RAW"
		}
		if isList || kind != "0" {
			initializer := fmt.Sprintf("{%s, %s, %t, %d, %s}", constant.Name, kind, isList, constant.End, innerRules)
			rules = append(rules, keyRule{constant.Name, initializer})
		}
	}
	return rules
}

// formatRuleTable returns the C name of a type's table of rules, or "NULL" if it has none.
func formatRuleTable(typeName string) string {
	if len(listKeyRules(typeName)) == 0 {
		return "NULL"
	}
	return typeName + "_rules"
}

// printRuleTables prints the tables of property lists first, since those of queries refer to them.
func (p *printer) printRuleTables() {
	for _, class := range []api.Class{api.PropertyList, api.Enum} {
		for _, t := range api.Types {
			if t.Class != class || formatRuleTable(t.Name) == "NULL" {
				continue
			}
			p.printLine("const struct key_rule %s[] = {", formatRuleTable(t.Name))
			for _, rule := range listKeyRules(t.Name) {
				p.printLine("  %s,", rule.initializer)
			}
			p.printLine("  {0},\n};")
		}
	}
}

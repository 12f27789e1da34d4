package winanalysis

import (
	"regexp"
	"strings"
	"unicode"
)

const adminAdvice = "Run it in a Command Prompt (cmd) that was opened as administrator."

var (
	backslashesBeforeQuote = regexp.MustCompile(`(\\*)"`)
	trailingBackslashes    = regexp.MustCompile(`(\\+)$`)
	cmdMetacharacters      = regexp.MustCompile(`[%^&|<>()"!]`)
)

// escapeForCmd makes cmd pass a quoted argument on unchanged. Quotation marks protect every character but % and
// themselves, so an argument with one of those gets a caret before each metacharacter.
func escapeForCmd(quoted string) string {
	if !strings.ContainsAny(quoted[1:len(quoted)-1], `%"`) {
		return quoted
	}
	return cmdMetacharacters.ReplaceAllString(quoted, "^$0")
}

// quoteArgument returns one argument of a program, for cmd's prompt.
func quoteArgument(argument string) string {
	argument = backslashesBeforeQuote.ReplaceAllString(argument, `$1$1\"`)
	return escapeForCmd(`"` + trailingBackslashes.ReplaceAllString(argument, "$1$1") + `"`)
}

// formatReg returns a reg command for a value. It returns "" for a name that no command line can hold.
func formatReg(operation, key, name, options string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return ""
	}
	selector := "/ve"
	if name != "" {
		selector = "/v " + quoteArgument(name)
	}
	return "reg " + operation + " " + quoteArgument(key) + " " + selector + options + " /f"
}

func formatSetDWORD(key, name, number string) string {
	return formatReg("add", key, name, " /t REG_DWORD /d "+number)
}

func formatSetString(key, name, data string) string {
	return formatReg("add", key, name, " /t REG_SZ /d "+quoteArgument(data))
}

func formatDelete(key, name string) string { return formatReg("delete", key, name, "") }

func formatSetVariable(name, value string) string {
	return "set " + escapeForCmd(`"`+name+"="+value+`"`)
}

func joinCommands(commands ...string) string {
	return strings.Join(strings.FieldsFunc(strings.Join(commands, "\n"), func(r rune) bool { return r == '\n' }), "\n")
}

package redact

import (
	"cltap/internal/analysis/model"
	"cltap/internal/text"
)

// AppendKernelArguments is Launch.AppendArguments with the size of each scalar in place of its value.
func (f *Filter) AppendKernelArguments(dst []byte, launch *model.Launch) []byte {
	if f == nil {
		return launch.AppendArguments(dst)
	}
	separator := ""
	for index := range launch.Arguments {
		argument := &launch.Arguments[index]
		dst, separator = append(dst, separator...), ", "
		if isFreeOfData(argument) {
			dst = argument.AppendText(dst)
			continue
		}
		if argument.Parameter != nil && argument.Parameter.Name != "" {
			dst = append(append(dst, text.Line(argument.Parameter.Name)...), '=')
		}
		dst = append(dst, f.formatScalarSize(int(min(argument.Size, maxScalarSize)))...)
	}
	if launch.MayHaveMoreArguments() {
		dst = append(append(dst, separator...), "…"...)
	}
	return dst
}

// maxScalarSize keeps the size of a damaged record within an int.
const maxScalarSize = 1 << 30

func isFreeOfData(argument *model.Argument) bool {
	switch argument.Kind {
	case model.UnknownArgument, model.UnsetArgument, model.NullArgument, model.PointerArgument:
		return true
	case model.ObjectArgument:
		// A scalar of 8 bytes that is zero cannot be told from a NULL handle.
		return argument.Object.Kind != ""
	}
	return false
}

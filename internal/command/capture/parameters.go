//go:build linux

package capture

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cltap/internal/analysis/check/kernelsource"
	"cltap/internal/command/capture/manifest"
)

// parameter is what is known of a kernel's parameter. Any of its fields may be empty.
type parameter struct {
	name, typeName, elementType string
	addressQualifier            uint64
}

type signatureKey struct {
	program *program
	kernel  string
}

// describeParameters asks the driver, builds a copy of the program where the driver answers only then, and otherwise
// reads the source.
func (l *launch) describeParameters(p *program, count int) []parameter {
	parameters := queryParameters(l.agent, l.kernel, count)
	if parameters == nil && p.form == sourceForm {
		l.withCopyOfProgram(p, "", func(copied uint64) {
			l.withKernel(copied, l.manifest.Kernel, func(kernel uint64) { parameters = queryParameters(l.agent, kernel, count) })
		})
	}
	if parameters == nil {
		parameters = parseParameters(p, l.manifest.Kernel, count)
	}
	if parameters == nil {
		return make([]parameter, count)
	}
	var aliases []string
	for index := range parameters {
		name := strings.TrimSuffix(parameters[index].typeName, "*")
		if _, laneCount := manifest.ParseElementType(name); laneCount > 0 {
			parameters[index].elementType = name
		} else if aliasPattern.MatchString(name) && !opaqueTypePattern.MatchString(name) && !slices.Contains(aliases, name) {
			aliases = append(aliases, name)
		}
	}
	if len(aliases) > 0 && p.form == sourceForm {
		resolved := l.resolveAliases(p, aliases)
		for index := range parameters {
			if elementType := resolved[strings.TrimSuffix(parameters[index].typeName, "*")]; elementType != "" {
				parameters[index].elementType = elementType
			}
		}
	}
	return parameters
}

var (
	aliasPattern      = regexp.MustCompile(`^\w+$`)
	opaqueTypePattern = regexp.MustCompile(`^(void|sampler_t|queue_t|image[123]d\w*_t)$`)
)

func queryParameters(a *agent, kernel uint64, count int) []parameter {
	parameters := make([]parameter, count)
	for index := range parameters {
		typeName := a.queryString("clGetKernelArgInfo", "CL_KERNEL_ARG_TYPE_NAME", kernel, uint64(index))
		if typeName == "" {
			return nil
		}
		parameters[index] = parameter{
			name:             a.queryString("clGetKernelArgInfo", "CL_KERNEL_ARG_NAME", kernel, uint64(index)),
			typeName:         strings.ReplaceAll(strings.Replace(typeName, "unsigned ", "u", 1), " *", "*"),
			addressQualifier: a.queryNumber("clGetKernelArgInfo", "CL_KERNEL_ARG_ADDRESS_QUALIFIER", kernel, uint64(index)),
		}
	}
	return parameters
}

// parseParameters returns nil unless a source of the program defines the kernel with count parameters.
func parseParameters(p *program, kernelName string, count int) (parameters []parameter) {
	for _, input := range p.inputs {
		if parameters = parseParameters(input, kernelName, count); parameters != nil {
			return parameters
		}
	}
	if p.form != sourceForm {
		return nil
	}
	kernel := kernelsource.Parse(p.code.Value(), p.options).FindKernel(kernelName)
	if kernel == nil || len(kernel.Parameters) != count {
		return nil
	}
	for _, parsed := range kernel.Parameters {
		described := parameter{name: parsed.Name}
		if _, laneCount := manifest.ParseElementType(parsed.TypeName); laneCount > 0 {
			described.elementType = parsed.TypeName
		}
		parameters = append(parameters, described)
	}
	return parameters
}

// withCopyOfProgram builds the program's source, followed by suffix, with argument information. It calls use unless the
// build fails.
func (l *launch) withCopyOfProgram(p *program, suffix string, use func(copied uint64)) {
	files := map[string]string{}
	exported, _ := p.export("program", files)
	readHeader := func(name string) ([]byte, error) { return []byte(files[name]), nil }
	source, err := manifest.ExpandSource(&exported, exported.Source, []byte(p.code.Value()), readHeader)
	if err != nil {
		return
	}
	a := l.agent
	sourceAddress, err := a.storeString(source + "\n" + suffix)
	if err != nil {
		return
	}
	copied, err := a.create("clCreateProgramWithSource", l.context, 1, a.storeParameters(sourceAddress), 0)
	if err != nil {
		return
	}
	defer a.release("clReleaseProgram", copied)
	// Without -w, some drivers count the warnings on the program's stderr.
	optionsAddress, err := a.storeString(p.options + " -cl-kernel-arg-info -w")
	if err == nil && a.call("clBuildProgram", copied, 1, a.storeParameters(l.device), optionsAddress, 0, 0) == nil {
		use(copied)
	}
}

func (l *launch) withKernel(programHandle uint64, name string, use func(kernel uint64)) {
	nameAddress, err := l.agent.storeString(name)
	if err != nil {
		return
	}
	if kernel, err := l.agent.create("clCreateKernel", programHandle, nameAddress); err == nil {
		use(kernel)
		l.agent.release("clReleaseKernel", kernel)
	}
}

var (
	scalarNames    = []string{"char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double", "half"}
	vectorSuffixes = []string{"", "2", "3", "4", "8", "16"}
	// The scalar types that exist only with an extension.
	extensionsByScalar = map[string]string{"double": "cl_khr_fp64", "half": "cl_khr_fp16"}
)

// writeTypeProbe writes a kernel whose required work-group size encodes the built-in type that an alias stands for:
// 2 plus an index in scalarNames, and 2 plus one in vectorSuffixes. Both are 1 for any other type.
func writeTypeProbe(source *strings.Builder, kernelName, alias string) {
	source.WriteString("__kernel __attribute__((reqd_work_group_size(1\n")
	for dimension := range 2 {
		for scalarIndex, scalar := range scalarNames {
			if extension := extensionsByScalar[scalar]; extension != "" {
				fmt.Fprintf(source, "#ifdef %s\n", extension)
			}
			for suffixIndex, suffix := range vectorSuffixes {
				fmt.Fprintf(source, "+%d*__builtin_types_compatible_p(%s,%s%s)\n",
					[]int{scalarIndex, suffixIndex}[dimension]+1, alias, scalar, suffix)
			}
			if extensionsByScalar[scalar] != "" {
				source.WriteString("#endif\n")
			}
		}
		source.WriteString(", 1\n")
	}
	fmt.Fprintf(source, "))) void %s(__global int *cltap_unused) {}\n", kernelName)
}

// resolveAliases has the driver's compiler resolve typedefs, which may depend on macros and conditionals.
func (l *launch) resolveAliases(p *program, aliases []string) map[string]string {
	var probes strings.Builder
	for _, extension := range extensionsByScalar {
		fmt.Fprintf(&probes, "#ifdef %s\n#pragma OPENCL EXTENSION %[1]s : enable\n#endif\n", extension)
	}
	getProbeName := func(index int) string { return fmt.Sprintf("cltap_type_probe_%d", index) }
	for index, alias := range aliases {
		writeTypeProbe(&probes, getProbeName(index), alias)
	}
	resolved := map[string]string{}
	l.withCopyOfProgram(p, probes.String(), func(copied uint64) {
		for index, alias := range aliases {
			l.withKernel(copied, getProbeName(index), func(kernel uint64) {
				size := l.agent.queryWords("clGetKernelWorkGroupInfo", "CL_KERNEL_COMPILE_WORK_GROUP_SIZE", kernel, l.device)
				if len(size) == 3 && size[0]-2 < uint64(len(scalarNames)) && size[1]-2 < uint64(len(vectorSuffixes)) {
					resolved[alias] = scalarNames[size[0]-2] + vectorSuffixes[size[1]-2]
				}
			})
		}
	})
	return resolved
}

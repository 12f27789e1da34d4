package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cltap/trace"
)

// This file explains a refused image format, and finds the nearest that the driver supports.

var (
	packedTypes = []string{"CL_UNORM_SHORT_565", "CL_UNORM_SHORT_555", "CL_UNORM_INT_101010"}
	byteTypes   = []string{"CL_UNORM_INT8", "CL_SNORM_INT8", "CL_SIGNED_INT8", "CL_UNSIGNED_INT8"}
	floatTypes  = []string{"CL_UNORM_INT8", "CL_UNORM_INT16", "CL_SNORM_INT8", "CL_SNORM_INT16", "CL_HALF_FLOAT", "CL_FLOAT"}

	// allowedTypes has the channel orders that OpenCL allows only with some types.
	allowedTypes = map[string][]string{
		"CL_RGB": packedTypes, "CL_RGBx": packedTypes, "CL_ARGB": byteTypes, "CL_BGRA": byteTypes, "CL_ABGR": byteTypes,
		"CL_INTENSITY": floatTypes, "CL_LUMINANCE": floatTypes,
	}
)

func (f failure) findImageFormat() (format trace.ImageFormat, isKnown bool) {
	value := f.findArgument("image_format")
	if value.Form() != trace.Record {
		return format, false
	}
	return trace.ImageFormat{
		Order: value.Field("image_channel_order").String(), Type: value.Field("image_channel_data_type").String(),
	}, true
}

func formatImageFormat(format trace.ImageFormat) string { return format.Order + " with " + format.Type }

func explainForbiddenFormat(f failure) string {
	format, isKnown := f.findImageFormat()
	supported := f.history.Model.FindImageFormats(f.Call)
	if !isKnown || slices.Contains(supported, format) {
		return ""
	}
	var rule string
	switch types := allowedTypes[format.Order]; {
	case types != nil && !slices.Contains(types, format.Type):
		rule = format.Order + " takes only " + formatList(types)
	case types == nil && slices.Contains(packedTypes, format.Type):
		rule = format.Type + " is only for CL_RGB and CL_RGBx"
	default:
		return ""
	}
	sentence := fmt.Sprintf("OpenCL does not allow %s: %s", formatImageFormat(format), rule)
	if len(supported) == 0 && !slices.Contains(packedTypes, format.Type) {
		return sentence + "; it allows " + formatImageFormat(trace.ImageFormat{Order: "CL_RGBA", Type: format.Type})
	}
	return sentence + describeNearestFormat(format, supported)
}

func explainUnlistedFormat(f failure) string {
	format, isKnown := f.findImageFormat()
	supported := f.history.Model.FindImageFormats(f.Call)
	if !isKnown || len(supported) == 0 || slices.Contains(supported, format) {
		return ""
	}
	return "the driver does not list " + formatImageFormat(format) + " for an image of this type and access" +
		describeNearestFormat(format, supported)
}

// describeNearestFormat returns the end of a sentence, or "" if supported is empty.
func describeNearestFormat(format trace.ImageFormat, supported []trace.ImageFormat) string {
	if len(supported) == 0 {
		return ""
	}
	nearest := slices.MinFunc(supported, func(a, b trace.ImageFormat) int {
		return cmp.Compare(measureFormatDistance(format, a), measureFormatDistance(format, b))
	})
	return "; the nearest format that the driver supports is " + formatImageFormat(nearest)
}

func countChannels(order string) int {
	channels := strings.TrimPrefix(strings.TrimPrefix(order, "CL_"), "s")
	if strings.Trim(channels, "RGBAx") != "" { // CL_INTENSITY, CL_LUMINANCE, CL_DEPTH
		return 1
	}
	return len(strings.TrimSuffix(channels, "x"))
}

// getChannelBits returns about how many bits a channel of a type has.
func getChannelBits(channelType string) int {
	switch {
	case strings.HasSuffix(channelType, "INT8"), strings.HasPrefix(channelType, "CL_UNORM_SHORT"):
		return 8
	case strings.HasSuffix(channelType, "INT32"), channelType == "CL_FLOAT":
		return 32
	}
	return 16
}

// getReadFunction returns the function with which a kernel reads a channel type.
func getReadFunction(channelType string) string {
	switch {
	case strings.HasPrefix(channelType, "CL_UNSIGNED"):
		return "read_imageui"
	case strings.HasPrefix(channelType, "CL_SIGNED"):
		return "read_imagei"
	}
	return "read_imagef"
}

// measureFormatDistance ranks a replacement by what it would cost: lost data first, then changes to the kernel, then
// changes to the layout.
func measureFormatDistance(requested, candidate trace.ImageFormat) (distance int) {
	addedChannels := countChannels(candidate.Order) - countChannels(requested.Order)
	addedBits := getChannelBits(candidate.Type) - getChannelBits(requested.Type)
	for _, cost := range []struct {
		applies bool
		weight  int
	}{
		{addedChannels < 0, 4000},
		{addedBits < 0, 2000},
		{getReadFunction(candidate.Type) != getReadFunction(requested.Type), 1000},
		{candidate.Type != requested.Type, 100},
		{strings.Contains(candidate.Type, "SNORM") != strings.Contains(requested.Type, "SNORM"), 50},
		{candidate.Order != requested.Order, 2},
		{candidate.Order != requested.Order && !strings.HasPrefix(candidate.Order, "CL_R"), 1},
	} {
		if cost.applies {
			distance += cost.weight
		}
	}
	return distance + 10*max(addedChannels, 0) + max(addedBits, 0)
}

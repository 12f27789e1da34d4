package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// The variants of operations, as in testdata/operations.h.
const (
	queueFromBitfield = iota
	queueFromList
	queueFromNullList
	queueFromEmptyList
	queueVariantCount
)

const (
	callbackRecords = iota
	callbackQueriesTimes
	callbackEnqueues
)

// The bits of cl_command_queue_properties.
const (
	outOfOrderBit = 1
	profilingBit  = 2
)

const (
	mainActionCount   = 120
	workerActionCount = 25
)

var invalidOperations = []string{
	"invalid_read_range", "invalid_write_source", "invalid_write_buffer", "invalid_copy_range", "invalid_map_range",
	"invalid_work_dim", "invalid_wait_list", "invalid_argument_index", "invalid_query_size", "invalid_buffer_size",
	"invalid_queue_bit", "invalid_queue_key", "invalid_queue_repeated_key",
}

// generateScript returns the program of a seed, for testdata/interpreter.c.
func generateScript(seed uint64, driver driverProfile) string {
	s := &scope{script: &script{random: rand.New(rand.NewPCG(seed, 0)), driver: driver}}
	s.emitStep("seed value=%d", seed)
	s.context = s.allocateObject()
	s.emitStep("create_context id=%d", s.context.id)
	if driver.hasOpenCL3Functions {
		s.emitStep("set_destructor_callback id=%d source=%d", s.allocateID(), s.context.id)
	}
	s.program = s.allocateObject()
	s.emitStep("create_program id=%d context=%d", s.program.id, s.context.id)
	s.createInitialObjects()
	// The context and the program are released early in some seeds, but not before half of the actions.
	s.owned = s.owned[2:]
	s.runActions(mainActionCount / 2)
	s.owned = append(s.owned, s.context, s.program)
	s.runActions(mainActionCount / 2)
	s.releaseRemainingObjects()
	return s.String()
}

func (s *scope) createInitialObjects() {
	for range 2 {
		s.createQueue()
		s.createBuffer()
	}
	s.createKernel()
}

type action struct {
	weight int
	run    func()
}

// runActions runs count random actions. One whose objects are unavailable emits nothing.
func (s *scope) runActions(count int) {
	actions := []action{
		{4, s.createQueue}, {6, s.createBuffer}, {2, s.createKernel},
		{8, s.enqueueWrite}, {10, s.enqueueRead}, {5, s.enqueueCopy}, {3, s.enqueueFill}, {14, s.enqueueLaunch},
		{4, s.mapAndUnmap}, {4, s.enqueueSynchronization},
		{4, s.setRandomUserEvent}, {6, s.setEventCallback}, {8, s.flushOrWait},
		{2, s.retainRandomObject}, {14, s.releaseRandomObject}, {6, s.callWithInvalidArgument},
	}
	if s.thread == 0 {
		actions = append(actions, action{10, s.observeObjects}, action{2, s.enqueueFromCallback},
			action{2, s.uploadOnTemporaryQueue}, action{1, s.cancelCommand}, action{2, s.runWorkers})
	}
	var weighted []func()
	for _, a := range actions {
		weighted = append(weighted, slices.Repeat([]func(){a.run}, a.weight)...)
	}
	for range count {
		weighted[s.random.IntN(len(weighted))]()
	}
}

func (s *scope) observeObjects() { s.emitStep("observe") }

func (s *scope) createQueue() {
	if !s.context.isHeld() || s.sharesQueues {
		return
	}
	created := &queue{object: s.allocateObject()}
	variant, properties := queueFromBitfield, 0
	if s.driver.hasOpenCL3Functions {
		variant = s.random.IntN(queueVariantCount)
	}
	if variant == queueFromBitfield || variant == queueFromList {
		if s.drawChance(50) {
			properties |= profilingBit
		}
		if created.outOfOrder = s.driver.hasOutOfOrderQueues && s.drawChance(40); created.outOfOrder {
			properties |= outOfOrderBit
		}
	}
	s.emitStep("create_queue id=%d context=%d variant=%d value=%d", created.id, s.context.id, variant, properties)
	s.queues = append(s.queues, created)
}

func (s *scope) createBuffer() {
	if !s.context.isHeld() {
		return
	}
	created := &buffer{object: s.allocateObject()}
	s.emitStep("create_buffer id=%d context=%d variant=%d value=%d",
		created.id, s.context.id, s.random.IntN(2), s.drawValue())
	if s.drawChance(80) {
		s.emitStep("set_destructor_callback id=%d source=%d", s.allocateID(), created.id)
	}
	s.buffers = append(s.buffers, created)
}

func (s *scope) createKernel() {
	if !s.program.isHeld() {
		return
	}
	created := s.allocateObject()
	s.emitStep("create_kernel id=%d program=%d", created.id, s.program.id)
	s.kernels = append(s.kernels, created)
}

func (s *scope) createUserEvent() *userEvent {
	created := &userEvent{object: s.allocateObject()}
	s.emitStep("create_user_event id=%d context=%d", created.id, s.context.id)
	s.userEvents = append(s.userEvents, created)
	return created
}

func (s *scope) drawValue() int { return 1 + s.random.IntN(1000) }

// drawRequest picks a queue, bufferCount distinct buffers and sometimes a user event to wait for.
func (s *scope) drawRequest(bufferCount int) (r request, ok bool) {
	r.queue = pickHeld(s, s.queues)
	for range bufferCount {
		b := pickHeld(s, s.buffers)
		if b == nil || !canOrder(b) || slices.Contains(r.buffers, b) {
			return r, false
		}
		r.buffers = append(r.buffers, b)
	}
	// On a shared queue, another thread's blocking call can hold a lock of the driver while it waits.
	if r.queue != nil && s.context.isHeld() && !s.sharesQueues && s.drawChance(15) {
		r.userEvent = s.createUserEvent()
	}
	return r, r.queue != nil
}

func (s *scope) enqueueWrite() {
	if r, ok := s.drawRequest(1); ok {
		r.text = fmt.Sprintf("write buffer=%d value=%d", r.buffers[0].id, s.drawValue())
		r.blocking = s.drawChance(25)
		s.enqueueCommand(r)
	}
}

func (s *scope) enqueueRead() {
	r, ok := s.drawRequest(1)
	if !ok {
		return
	}
	destination := s.allocateID()
	r.text = fmt.Sprintf("read id=%d buffer=%d", destination, r.buffers[0].id)
	r.blocking = s.drawChance(40)
	s.enqueueCommand(r)
	// rusticl returns early from a blocking call whose command another thread has flushed.
	if r.blocking && !s.sharesQueues {
		s.emitStep("checksum id=%d", destination)
	}
}

func (s *scope) enqueueCopy() {
	if r, ok := s.drawRequest(2); ok {
		r.text = fmt.Sprintf("copy source=%d buffer=%d", r.buffers[0].id, r.buffers[1].id)
		s.enqueueCommand(r)
	}
}

func (s *scope) enqueueFill() {
	if r, ok := s.drawRequest(1); ok {
		r.text = fmt.Sprintf("fill buffer=%d value=%d", r.buffers[0].id, s.drawValue())
		s.enqueueCommand(r)
	}
}

func (s *scope) enqueueLaunch() {
	kernel := pickHeld(s, s.kernels)
	if kernel == nil {
		return
	}
	if r, ok := s.drawRequest(1); ok {
		r.text = fmt.Sprintf("launch kernel=%d buffer=%d value=%d", kernel.id, r.buffers[0].id, s.drawValue())
		s.enqueueCommand(r)
	}
}

func (s *scope) mapAndUnmap() {
	r, ok := s.drawRequest(1)
	if !ok {
		return
	}
	mapping := s.allocateID()
	r.text = fmt.Sprintf("map id=%d buffer=%d", mapping, r.buffers[0].id)
	r.blocking = !s.sharesQueues && s.drawChance(50)
	r.needsEvent = !r.blocking
	if mapped := s.enqueueCommand(r); !r.blocking {
		s.waitForCommand(mapped)
	}
	s.emitStep("checksum id=%d", mapping)
	text := fmt.Sprintf("unmap id=%d buffer=%d value=%d", mapping, r.buffers[0].id, s.drawValue())
	s.enqueueCommand(request{text: text, queue: r.queue, buffers: r.buffers})
}

func (s *scope) enqueueSynchronization() {
	if r, ok := s.drawRequest(0); ok {
		r.text = []string{"marker", "barrier"}[s.random.IntN(2)]
		s.enqueueCommand(r)
	}
}

func (s *scope) setRandomUserEvent() {
	if event := pickHeld(s, s.userEvents); event != nil {
		s.setUserEvents([]*userEvent{event})
	}
}

func (s *scope) setEventCallback() {
	if c := pickHeld(s, s.commands[max(0, len(s.commands)-4):]); c != nil {
		variant := []int{callbackRecords, callbackQueriesTimes}[s.random.IntN(2)]
		s.emitStep("set_event_callback id=%d source=%d variant=%d", s.allocateID(), c.event.id, variant)
	}
}

func (s *scope) flushOrWait() {
	q, c := pickHeld(s, s.queues), pickHeld(s, s.commands)
	switch choice := s.random.IntN(3); {
	case choice == 0 && q != nil:
		s.flushQueue(q)
	case choice == 1 && q != nil:
		s.finishQueue(q)
	case choice == 2 && c != nil:
		s.waitForCommand(c)
	}
}

func (s *scope) retainRandomObject() {
	if o := pickHeld(s, s.owned); o != nil {
		o.referenceCount++
		s.emitStep("retain id=%d", o.id)
	}
}

func (s *scope) releaseRandomObject() {
	if o := pickHeld(s, s.owned); o != nil {
		s.releaseObject(o)
	}
}

func (s *scope) callWithInvalidArgument() {
	q, b, kernel := pickHeld(s, s.queues), pickHeld(s, s.buffers), pickHeld(s, s.kernels)
	operation := invalidOperations[s.random.IntN(len(invalidOperations))]
	if q == nil || b == nil || kernel == nil || !s.context.isHeld() {
		return
	}
	if slices.Contains(s.driver.unsafeOperations, operation) {
		return
	}
	event := 0
	if s.drawChance(50) {
		event = s.allocateID()
	}
	s.emitStep("%s context=%d queue=%d buffer=%d kernel=%d event=%d blocking=%d",
		operation, s.context.id, q.id, b.id, kernel.id, event, s.random.IntN(2))
}

// enqueueFromCallback has a completion callback enqueue a write on the queue of its event. The main
// thread is idle meanwhile, so the position of that write in the queue is determined.
func (s *scope) enqueueFromCallback() {
	r, ok := s.drawRequest(1)
	if !ok || !s.context.isHeld() {
		return
	}
	target := r.buffers[0]
	r.text = fmt.Sprintf("write buffer=%d value=%d", target.id, s.drawValue())
	r.needsEvent = true
	r.userEvent = s.createUserEvent()
	trigger := s.enqueueCommand(r)
	s.emitStep("set_event_callback id=%d source=%d variant=%d queue=%d buffer=%d",
		s.allocateID(), trigger.event.id, callbackEnqueues, r.queue.id, target.id)
	s.observeObjects()
	s.setUserEvents(r.queue.userEvents)
	s.flushQueue(r.queue)
	s.observeObjects()
	target.lastCommand = &command{queue: r.queue}
}

// uploadOnTemporaryQueue releases a queue whose only command is still waiting for a user event.
func (s *scope) uploadOnTemporaryQueue() {
	b := pickHeld(s, s.buffers)
	if b == nil || !canOrder(b) || !s.context.isHeld() {
		return
	}
	s.createQueue()
	q := s.queues[len(s.queues)-1]
	text := fmt.Sprintf("write buffer=%d value=%d", b.id, s.drawValue())
	event := s.createUserEvent()
	s.enqueueCommand(request{text: text, queue: q, buffers: []*buffer{b}, userEvent: event, needsEvent: true})
	s.flushQueue(q)
	s.releaseObject(q.object)
}

// cancelCommand fails the user event of a command, on a queue and a buffer that nothing else uses.
func (s *scope) cancelCommand() {
	if !s.context.isHeld() {
		return
	}
	isolated := &scope{script: s.script, context: s.context}
	isolated.createQueue()
	isolated.createBuffer()
	event := isolated.createUserEvent()
	text := fmt.Sprintf("write buffer=%d value=%d", isolated.buffers[0].id, s.drawValue())
	isolated.enqueueCommand(request{text: text, queue: isolated.queues[0], userEvent: event})
	isolated.setEventCallback()
	s.observeObjects()
	s.emitStep("set_user_event id=%d value=-1", event.id)
	event.isSet = true
	isolated.flushQueue(isolated.queues[0])
	s.observeObjects()
	s.owned = append(s.owned, isolated.owned...)
}

// runWorkers emits a concurrent section. Each thread has its own buffers and kernels, and either its
// own queues or those of the main thread.
func (s *scope) runWorkers() {
	if !s.driver.isThreadSafe || !s.context.isHeld() || !s.program.isHeld() {
		return
	}
	s.submitAllCommands()
	var workers []*scope
	sharesQueues := s.drawChance(50)
	for thread := range 2 + s.random.IntN(3) {
		worker := &scope{script: s.script, thread: thread + 1, context: s.context, program: s.program}
		if worker.sharesQueues = sharesQueues; sharesQueues {
			worker.queues = s.queues
		}
		worker.createInitialObjects()
		worker.runActions(workerActionCount)
		worker.submitAllCommands()
		workers = append(workers, worker)
	}
	s.observeObjects()
	for _, worker := range workers {
		if !sharesQueues {
			s.queues = append(s.queues, worker.queues...)
		}
		s.buffers = append(s.buffers, worker.buffers...)
		s.kernels = append(s.kernels, worker.kernels...)
		s.owned = append(s.owned, worker.owned...)
	}
}

// submitAllCommands ensures that every command completes without a further call.
func (s *scope) submitAllCommands() {
	s.setUserEvents(s.userEvents)
	for _, q := range s.queues {
		s.flushQueue(q)
	}
}

// releaseRemainingObjects releases objects in random order. Some seeds keep one queue, which is
// never flushed again.
func (s *scope) releaseRemainingObjects() {
	s.setUserEvents(s.userEvents)
	if q := pickHeld(s, s.queues); q != nil && s.drawChance(25) {
		s.owned = slices.DeleteFunc(s.owned, func(o *object) bool { return o == q.object })
	}
	for o := pickHeld(s, s.owned); o != nil; o = pickHeld(s, s.owned) {
		s.releaseObject(o)
		if s.drawChance(10) {
			s.observeObjects()
		}
	}
	s.observeObjects()
}

"""The global variables and imported functions of a SPIR-V module, declared at their first use."""

from __future__ import annotations

from typing import Final

from wyn.backends import gpu
from wyn.backends.spirv import grammar
from wyn.backends.spirv.assembler import Assembler, string
from wyn.backends.spirv.grammar import Capability, Decoration, StorageClass
from wyn.prims.machine import Aggregate, CallExtern, Constants, Image, Member, Memory, Port, Slot
from wyn.prims.scalars import U32, Scalar
from wyn.ssa import ir
from wyn.ssa.survey import Resource

STORAGE_CLASSES: Final = {
    "storage": StorageClass.STORAGE_BUFFER,
    "workgroup": StorageClass.WORKGROUP,
    "private": StorageClass.PRIVATE,
    "function": StorageClass.FUNCTION,
    "constant": StorageClass.PRIVATE,
}


def block_class(block: Constants) -> StorageClass:
    return StorageClass.PUSH_CONSTANT if block.slot is None else StorageClass.UNIFORM


class Declarations(Assembler):
    def __init__(self, arenas: dict[Memory, tuple[Memory, int]]) -> None:
        super().__init__()
        self.arenas = arenas
        self.function_ids: dict[ir.Function, int] = {}
        self.member_indices: dict[Constants, dict[Member, int]] = {}
        """Of the blocks that are declared member by member."""
        self._variables: dict[Resource, int] = {}
        self._externs: dict[CallExtern, int] = {}

    def resource(self, resource: Resource) -> int:
        if resource not in self._variables:
            match resource:
                case Memory():
                    variable = self._memory(resource)
                case Constants():
                    variable = self._block(resource)
                case Image():
                    variable = self._image(resource)
            self._bind(variable, resource.slot)
            self._variables[resource] = variable
        return self._variables[resource]

    def _bind(self, variable: int, slot: Slot | None) -> None:
        if slot is not None:
            self.decorate(variable, Decoration.DESCRIPTOR_SET, slot.set)
            self.decorate(variable, Decoration.BINDING, slot.binding)

    def array_type(self, memory: Memory) -> int:
        element = self.vector(gpu.stored_type(memory), 4 if memory.vec4s else 1)
        return self.array(element, gpu.declared_length(memory))

    def _memory(self, memory: Memory) -> int:
        storage = STORAGE_CLASSES[memory.space]
        if memory.space == "storage":
            variable = self.variable(memory.name, storage, self._buffer_type(memory))
            if not memory.writable:
                self.decorate(variable, Decoration.NON_WRITABLE)
            elif memory.coherent and not self.has_vulkan_model:
                self.decorate(variable, Decoration.COHERENT)
            return variable
        declared = self.array_type(memory)
        if memory.space != "constant":
            return self.variable(memory.name, storage, declared)
        stored = gpu.stored_type(memory)
        items = [self.constant(stored, value) for value in gpu.table_contents(memory)]
        return self.variable(memory.name, storage, declared, self.composite(declared, items))

    def _buffer_type(self, memory: Memory) -> int:
        """Each buffer has its own. On NVIDIA's driver, a buffer that shares its type with a
        read-only one has given stale values after its own stores."""
        lanes = 4 if memory.vec4s else 1
        array = self.distinct_type("TypeRuntimeArray", self.vector(memory.element, lanes))
        self.decorate(array, Decoration.ARRAY_STRIDE, memory.element.bytes * lanes)
        block = self._block_type(f"{memory.name}_block", [("items", array, 0)])
        if not memory.writable:
            self.annotations.add("MemberDecorate", block, 0, Decoration.NON_WRITABLE)
        return block

    def _block_type(self, name: str, members: list[tuple[str, int, int]]) -> int:
        """Each member is a name, a type and an offset."""
        block = self.distinct_type("TypeStruct", *(member[1] for member in members), name=name)
        self.decorate(block, Decoration.BLOCK)
        for index, (member, _, offset) in enumerate(members):
            self.debug.add("MemberName", block, index, *string(member))
            self.annotations.add("MemberDecorate", block, index, Decoration.OFFSET, offset)
        return block

    def _block(self, block: Constants) -> int:
        if gpu.fits_struct(block):
            members = [(m.name, self.vector(m.scalar, m.lanes), m.offset) for m in block.members]
            if start := block.members[0].offset:  # naga would move the first member to 0.
                members.insert(0, ("gap", self.scalar(U32), 0))
            self.member_indices[block] = {
                member: index for index, member in enumerate(block.members, bool(start))
            }
        else:
            count = self.constant(U32, gpu.vec4_count(block))
            vec4s = self.distinct_type("TypeArray", self.vector(U32, 4), count)
            self.decorate(vec4s, Decoration.ARRAY_STRIDE, 16)
            members = [("vec4s", vec4s, 0)]
        declared = self._block_type(f"{block.name}_block", members)
        return self.variable(block.name, block_class(block), declared)

    def image_type(self, image: Image) -> int:
        if image.kind == "sampler":
            return self.type("TypeSampler")
        depth = arrayed = multisampled = 0
        sampled, texels = (1, None) if image.kind == "texture" else (2, image.format)
        shape = grammar.DIM_2D, depth, arrayed, multisampled, sampled
        return self.type(
            "TypeImage", self.scalar(image.scalar), *shape, grammar.IMAGE_FORMATS[texels]
        )

    def _image(self, image: Image) -> int:
        variable = self.variable(image.name, StorageClass.UNIFORM_CONSTANT, self.image_type(image))
        if image.kind == "storage_image" and image.access != "readwrite":
            reads = image.access == "read"
            self.decorate(variable, Decoration.NON_WRITABLE if reads else Decoration.NON_READABLE)
        return variable

    def port(self, port: Port, stage: str, *, is_input: bool) -> int:
        storage = StorageClass.INPUT if is_input else StorageClass.OUTPUT
        variable = self.variable(port.name, storage, self.vector(port.scalar, port.lanes))
        if port.builtin is not None:
            builtin = "frag_coord" if is_input and port.builtin == "position" else port.builtin
            self.decorate(variable, Decoration.BUILT_IN, grammar.BUILTINS[builtin])
            if "subgroup" in builtin:
                self.capabilities.add(Capability.GROUP_NON_UNIFORM)
            if builtin == "sample_index":
                self.capabilities.add(Capability.SAMPLE_RATE_SHADING)
                self.decorate(variable, Decoration.FLAT)
        else:
            assert port.location is not None
            self.decorate(variable, Decoration.LOCATION, port.location)
        if gpu.is_flat(port, stage, is_input=is_input):
            self.decorate(variable, Decoration.FLAT)
        return variable

    def shape_type(self, shape: Scalar | Aggregate) -> int:
        if isinstance(shape, Scalar):
            return self.scalar(shape)
        if shape.kind == "struct":
            return self.type("TypeStruct", *map(self.shape_type, shape.parts))
        part, count = self.shape_type(shape.parts[0]), len(shape.parts)
        if shape.kind == "array":
            return self.array(part, count)
        return self.type("TypeVector" if shape.kind == "vector" else "TypeMatrix", part, count)

    def extern(self, extern: CallExtern) -> int:
        if extern not in self._externs:
            self.capabilities.add(Capability.LINKAGE)
            returned = self.shape_type(extern.result)
            parameters = [self.shape_type(shape) for shape in extern.parameters]
            signature = self.type("TypeFunction", returned, *parameters)
            function = self._externs[extern] = self.fresh(extern.symbol)
            linkage = *string(extern.symbol), grammar.LINKAGE_IMPORT
            self.decorate(function, Decoration.LINKAGE_ATTRIBUTES, *linkage)
            section = self.imported_functions
            section.add("Function", returned, function, grammar.NO_CONTROL, signature)
            for parameter in parameters:
                section.add("FunctionParameter", parameter, self.fresh())
            section.add("FunctionEnd")
        return self._externs[extern]
